# What docker-compose.yml keeps in its CoreDNS.
apiVersion: reconciler/v1
kind: Backend
name: internal
spec:
  provider: coredns
  endpoints: [http://etcd:2379]
  zones: [skydns.local]
---
apiVersion: reconciler/v1
kind: DnsRecord
name: foo
spec: {name: foo.skydns.local, type: A, values: [10.10.10.10, 10.10.10.20], ttl: 60}
---
apiVersion: reconciler/v1
kind: DnsRecord
name: www
spec: {name: www.skydns.local, type: CNAME, values: [foo.skydns.local]}
