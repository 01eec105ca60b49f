package verifier

func init() { Register(meta("instagram")) }
