"""The page and JSON API of `fastclick serve`, and the queue that runs their imports."""
