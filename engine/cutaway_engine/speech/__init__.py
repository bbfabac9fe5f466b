"""Speech to text: Whisper on MLX, and what keeps it from writing what nobody said."""
