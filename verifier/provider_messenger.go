package verifier

func init() { Register(meta("messenger")) }
