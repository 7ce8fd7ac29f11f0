"""From captions to domains: text features, k-means, keywords and geographic partitions."""
