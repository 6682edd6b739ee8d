"""The `DnsRecord` kind, modelled once for every DNS provider."""
