/* Stands in for libcurl, so that downloads run without a socket. See etude_mock_curl in cmake/hub.cmake. */
#ifndef ET_TESTS_MOCK_CURL_H
#define ET_TESTS_MOCK_CURL_H

#include "data/cell.h"

/* The program's own. Gives a reply as a server sends it, lent until the next call; an empty one is a failure
 * to connect. */
et_span mock_reply(const char *url);

#endif
