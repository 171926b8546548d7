"""Reading by column, with Arrow. Imported on use, so that other runs do not wait for it."""
