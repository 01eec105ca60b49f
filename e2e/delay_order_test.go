package e2e

import "testing"

func TestRemovingTheDelayKeepsACustomersOrder(t *testing.T) {
	t.Parallel()
	eachStore(t, func(t *testing.T, s *server) {
		app := startApp(t)
		s.start(endpoint(app.target(), "delay 3s"))
		older, newer := newEvent("evt_1").forCustomer("cus_1"), newEvent("evt_2").forCustomer("cus_1")
		s.accept(older)
		s.reload(endpoint(app.target()))
		s.accept(newer)
		app.expect(older)
		app.expect(newer)
	})
}
