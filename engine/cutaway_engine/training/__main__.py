"""Where the trainer's process starts."""

from .process import main

if __name__ == "__main__":
    main()
