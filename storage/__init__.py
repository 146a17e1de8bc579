"""All of Rowcall's own SQL: the migrations, the one writer, and a module for each subject."""
