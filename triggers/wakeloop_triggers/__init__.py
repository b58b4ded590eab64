"""Every way into Wakeloop. Private: import `wakeloop` instead."""
