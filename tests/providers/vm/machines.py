"""The conformance suite's driver, for VMs with any spec."""

from reconciler.conformance.driver import Driver
from reconciler.providers import Done, Equal, Outdated, Present, Update


class Machines(Driver):
    def want(self, name="web", **spec):
        return self.declare(name, spec={"name": name, **spec})

    def make(self, name="web", **spec):
        vm = self.want(name, **spec)
        self.settle(vm)
        return vm

    def change(self, vm, **fields):
        """Edit its manifest, and give the assessment."""
        vm.target = self.target(vm.name, {**vm.target.fields, **fields})
        vm.memo.update(vm.target.memo)
        return self.verdict(vm)

    def verdict(self, vm, ignore=()):
        seen = self.observe(vm)
        return self.assess(vm.put(seen if isinstance(seen, Present) else None, ignore))

    def settle(self, vm, ignore=()):
        for _ in range(5):
            seen = self.observe(vm)
            put = vm.put(seen if isinstance(seen, Present) else None, ignore)
            verdict = self.assess(put)
            if verdict == Equal():
                return seen
            assert isinstance(verdict, Update), verdict
            outcome = self.write(put)
            assert isinstance(outcome, Done | Outdated), outcome
        raise AssertionError(f"it never became equal: {verdict}")

    def outputs(self, vm):
        return self.provider.outputs(self.live(vm), ())
