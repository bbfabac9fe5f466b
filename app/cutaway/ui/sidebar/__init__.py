"""The list of chats, with their import and export."""
