"""Recordings, their transcripts, the microphone and the speakers. Its libraries are imported when first used."""
