global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  # Every replica, never a load balancer. On Kubernetes the name is
  # reconciler.reconciler.svc.cluster.local.
  - job_name: reconciler
    dns_sd_configs:
      - {names: [reconciler], type: A, port: 9440}
