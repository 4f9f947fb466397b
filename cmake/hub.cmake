# Downloads from the hub.
