# The last release, for the other scripts to source. A clone need not have its tag.
release=v0.1.0
release_commit=7a14f7e288a5fa5a06cb34bcb3867ccd8d1380bc
