#include "engine/backend/s3/certificates.h"

#include <curl/curl.h>
#include <unistd.h>

namespace bigdir::s3 {
namespace {

bool is_readable(const char* path) { return path != nullptr && ::access(path, R_OK) == 0; }

bool has_default_certificates() {
  char* file = nullptr;
#if LIBCURL_VERSION_NUM >= 0x075400
  CURL* const curl = curl_easy_init();
  curl_easy_getinfo(curl, CURLINFO_CAINFO, &file);  // A constant, which outlives the handle.
  curl_easy_cleanup(curl);
#endif
  return is_readable(file);
}

}  // namespace

std::string find_system_certificates() {
  if (has_default_certificates()) return "";
  for (const char* file : {
           "/etc/ssl/certs/ca-certificates.crt",                 // Debian, Arch, Gentoo, NixOS
           "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",  // Red Hat, Fedora, Amazon
           "/etc/pki/tls/certs/ca-bundle.crt",                   // Their older name
           "/etc/ssl/ca-bundle.pem",                             // SUSE
           "/etc/ssl/cert.pem",
       }) {
    if (is_readable(file)) return file;
  }
  return "";
}

}  // namespace bigdir::s3
