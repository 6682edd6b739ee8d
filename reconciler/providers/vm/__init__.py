"""The `VirtualMachine` kind: one model and one way to converge, for every hypervisor."""
