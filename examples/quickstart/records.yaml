apiVersion: reconciler/v1
kind: DnsRecord
name: foo
spec:
  name: foo.skydns.local
  type: A
  values: [10.10.10.10, 10.10.10.20]
  ttl: 60
---
apiVersion: reconciler/v1
kind: DnsRecord
name: www
spec:
  name: www.skydns.local
  type: CNAME
  values: [foo.skydns.local]
---
apiVersion: reconciler/v1
kind: DnsRecord
name: db
spec:
  name: db.skydns.local
  type: AAAA
  values: ["fd00::5"]
---
apiVersion: reconciler/v1
kind: DnsRecord
name: motd
spec:
  name: motd.skydns.local
  type: TXT
  values: [what is lost comes back]
