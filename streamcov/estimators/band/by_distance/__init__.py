"""The band where a lag is a step of distance, on the globe or along a coordinate."""
