# The etcd that CoreDNS serves the zone from. `make demo` starts both.
apiVersion: reconciler/v1
kind: Backend
name: internal
spec:
  provider: coredns
  endpoints: [http://127.0.0.1:2379]
  zones: [skydns.local]
