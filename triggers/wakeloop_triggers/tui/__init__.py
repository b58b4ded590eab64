"""`wakeloop chat`: a client of the HTTP API, on Textual."""
