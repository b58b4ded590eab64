"""Ways in that Wakeloop listens to: streams, folders, mailboxes and users' own."""
