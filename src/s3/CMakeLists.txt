bigdir_layer(s3 bigdir_backend CURL::libcurl OpenSSL::Crypto PkgConfig::jsoncpp PkgConfig::pugixml)
