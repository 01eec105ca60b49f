package verifier

func init() { Register(gitea("forgejo", "X-Forgejo")) }
