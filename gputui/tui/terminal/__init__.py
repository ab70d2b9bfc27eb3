"""What stands between Textual and the terminal. Only here are private parts of Textual used."""
