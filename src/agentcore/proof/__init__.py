"""What can be known of a workflow before it runs: its faults, its properties, and a scenario for each edge."""
