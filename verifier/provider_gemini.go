package verifier

func init() { Register(standard("gemini", SecondHand, standardV1)) }
