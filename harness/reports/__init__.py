"""Terminal, HTML, JUnit and Markdown: pure functions of a run or of a gate's verdict."""
