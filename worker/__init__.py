"""The service: from Kafka records to scores in Postgres."""
