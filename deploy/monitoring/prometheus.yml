rule_files: [alerts.yml]

scrape_configs:
  - job_name: weir
    scrape_interval: 15s
    # A token with the scope read.
    authorization:
      credentials_file: /etc/prometheus/weir-token
    # Every instance, not a load balancer in front of them.
    static_configs:
      - targets: [localhost:8080]
