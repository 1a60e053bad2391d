"""The statistics: arrays in, arrays out. No I/O, no clock, no knowledge of any one domain."""
