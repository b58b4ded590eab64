from wakeloop_triggers.cli import main

main()
