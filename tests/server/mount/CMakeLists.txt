add_subdirectory(support)
bigdir_tests(mount bigdir_mount_support bigdir_operations bigdir_volume bigdir_file bigdir_proxy GTest::gmock)
bigdir_label(mount twin "/Memory$")

# The same tests again under `bigdir run`. A sanitizer's runtime may rule out the bypass.
if(BIGDIR_BYPASS AND NOT CMAKE_CXX_FLAGS_RELEASE MATCHES sanitize)
  # These count the kernel's requests, or wait for them.
  set(of_the_kernel RoundTrips.* DirtyPages.OverwrittenFilesStay* SlowStore.CtrlCEndsAWait*
    SharedFile.*AReadersAnswers*)
  string(JOIN : left_out ${of_the_kernel})
  bigdir_discover_tests(mount_under_run mount_tests EXTRA_ARGS --under-run TEST_FILTER -${left_out})
endif()
