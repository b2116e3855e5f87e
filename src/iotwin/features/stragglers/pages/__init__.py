"""The report on bursts, with its charts and conclusions."""
