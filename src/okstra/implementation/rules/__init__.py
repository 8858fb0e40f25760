"""The rules of an implementation: goals, risk, conformance and handoffs. They do no I/O."""
