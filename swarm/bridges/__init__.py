"""Chat. A platform's adapter only listens and sends (`base`); all that platforms share is in the other modules."""
