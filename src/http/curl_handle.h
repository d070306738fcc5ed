#pragma once

#include <curl/curl.h>

#include <cstdlib>
#include <memory>
#include <string>
#include <vector>

namespace freshet {

// Makes one HTTP request at a time, and keeps its connections open between them. Not thread-safe.
class CurlHandle {
 public:
  // Forgets the options of the last request. The caller then sets its own, such as time limits.
  void Reset() {
    curl_easy_reset(get());
    Set(CURLOPT_PROTOCOLS_STR, "http,https");
    const char* authorities = std::getenv("SSL_CERT_FILE");
    if (authorities && *authorities != '\0') Set(CURLOPT_CAINFO, authorities);
  }
  void Set(CURLoption option, auto value) { curl_easy_setopt(get(), option, value); }

  // `receive` is given the reply's body piece by piece. `watch` is called now and then with the
  // bytes sent and the bytes to send. Either ends the transfer by returning false.
  template <typename Receive, typename Watch>
  CURLcode Perform(const std::string& url, const std::vector<std::string>& headers, Receive receive,
                   Watch watch) {
    curl_slist* lines = nullptr;
    for (const std::string& header : headers) lines = curl_slist_append(lines, header.c_str());
    const std::unique_ptr<curl_slist, void (*)(curl_slist*)> held(lines, curl_slist_free_all);
    const curl_write_callback write = [](char* bytes, size_t, size_t size, void* to) -> size_t {
      return (*static_cast<Receive*>(to))({bytes, size}) ? size : CURL_WRITEFUNC_ERROR;
    };
    const curl_xferinfo_callback tick = [](void* to, auto, auto, curl_off_t size, curl_off_t sent) {
      return (*static_cast<Watch*>(to))(sent, size) ? 0 : 1;
    };
    Set(CURLOPT_URL, url.c_str());
    Set(CURLOPT_HTTPHEADER, lines);
    Set(CURLOPT_WRITEFUNCTION, write);
    Set(CURLOPT_WRITEDATA, &receive);
    Set(CURLOPT_XFERINFOFUNCTION, tick);
    Set(CURLOPT_XFERINFODATA, &watch);
    Set(CURLOPT_NOPROGRESS, 0L);
    return curl_easy_perform(get());
  }

  [[nodiscard]] long status() const {
    long status = 0;
    curl_easy_getinfo(get(), CURLINFO_RESPONSE_CODE, &status);
    return status;
  }
  [[nodiscard]] CURL* get() const { return handle_.get(); }

 private:
  std::unique_ptr<CURL, void (*)(CURL*)> handle_{curl_easy_init(), curl_easy_cleanup};
};

}  // namespace freshet
