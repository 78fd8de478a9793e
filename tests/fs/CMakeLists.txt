bigdir_add_subdirectories()
