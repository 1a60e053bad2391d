"""What one record may hold. Anything larger is rejected before it costs time or memory."""

MAX_RECORD_BYTES = 4 * 2**20  # four times what a Kafka broker accepts by default
MAX_NESTING = 128  # far below where any parser runs out of stack, so a stored event can always be read again
MAX_ID_BYTES = 512  # several ids together must fit Postgres's index entry of 2,704 bytes
MAX_OFFERS = 5_000
MAX_FILTERS = 200
