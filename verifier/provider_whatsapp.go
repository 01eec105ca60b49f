package verifier

func init() { Register(meta("whatsapp")) }
