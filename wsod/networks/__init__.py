"""The pretrained networks: their weights, the devices they run on, and their outputs."""
