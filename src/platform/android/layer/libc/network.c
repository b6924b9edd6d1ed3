/* Names and addresses. bionic has BSD's structure and numbers. */
#include "layer.h"

#include <netdb.h>

struct bionic_addrinfo {
    int flags, family, type, protocol;
    socklen_t address_length;
    char *name;
    struct sockaddr *address;
    struct bionic_addrinfo *next;
};

/* Each of these is in the order of bionic's numbers, or of its bits. */
static const int address_errors[] = {0,          EAI_ADDRFAMILY, EAI_AGAIN,   EAI_BADFLAGS, EAI_FAIL,
                                     EAI_FAMILY, EAI_MEMORY,     EAI_NODATA,  EAI_NONAME,   EAI_SERVICE,
                                     EAI_SOCKTYPE, EAI_SYSTEM,   EAI_BADFLAGS, EAI_SOCKTYPE, EAI_OVERFLOW};
static const int address_flags[] = {AI_PASSIVE, AI_CANONNAME, AI_NUMERICHOST, AI_NUMERICSERV, 0, 0, 0, 0,
                                    AI_ALL,     AI_V4MAPPED,  AI_ADDRCONFIG,  AI_V4MAPPED};
static const int name_flags[] = {NI_NOFQDN, NI_NUMERICHOST, NI_NAMEREQD, NI_NUMERICSERV, NI_DGRAM};

static int bionics_address_error(int error) {
    for (size_t number = 0; number < COUNT(address_errors); number++) {
        if (address_errors[number] == error) return number;
    }
    return bionics_address_error(EAI_FAIL);
}

const char *bionic_gai_strerror(unsigned error) {
    return error < COUNT(address_errors) ? gai_strerror(address_errors[error]) : "Unknown error";
}

void bionic_freeaddrinfo(struct bionic_addrinfo *list) {
    while (list) {
        struct bionic_addrinfo *next = list->next;
        free(list->name);
        free(list);
        list = next;
    }
}

int bionic_getaddrinfo(const char *host, const char *service, const struct bionic_addrinfo *hints,
                       struct bionic_addrinfo **list) {
    struct addrinfo wanted = {0}, *found;
    if (hints) {
        int flags = translate_flags(hints->flags, address_flags, COUNT(address_flags));
        wanted = (struct addrinfo){flags, hints->family, hints->type, hints->protocol, 0, NULL, NULL, NULL};
    }
    int error = getaddrinfo(host, service, &wanted, &found);
    if (error) return bionics_address_error(error);

    *list = NULL;
    struct bionic_addrinfo **link = list;
    for (const struct addrinfo *own = found; own; own = own->ai_next, link = &(*link)->next) {
        struct bionic_addrinfo *entry = *link = malloc(sizeof *entry + own->ai_addrlen);
        if (!entry) {
            bionic_freeaddrinfo(*list);
            error = EAI_MEMORY;
            break;
        }
        *entry = (struct bionic_addrinfo){hints ? hints->flags : 0, own->ai_family, own->ai_socktype, own->ai_protocol,
                                          own->ai_addrlen, NULL, memcpy(entry + 1, own->ai_addr, own->ai_addrlen), NULL};
        if (own->ai_canonname) entry->name = bionic_strdup(own->ai_canonname);
    }
    freeaddrinfo(found);
    return bionics_address_error(error);
}

int bionic_getnameinfo(const struct sockaddr *address, socklen_t length, char *host, size_t host_size, char *service,
                       size_t service_size, int flags) {
    int own_flags = translate_flags(flags, name_flags, COUNT(name_flags));
    return bionics_address_error(getnameinfo(address, length, host, host_size, service, service_size, own_flags));
}

/* Android has no list of protocols. */
struct protoent *bionic_getprotobynumber(void) {
    return NULL;
}
