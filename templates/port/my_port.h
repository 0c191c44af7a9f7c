#ifndef MY_PORT_H
#define MY_PORT_H

#include <lamina/port.h>

/* For lamina_context_create_on_port() on Linux, or for lamina_firmware_load(). The device has one
 * scratchpad, so only one context may use the port at a time. */
extern const lamina_port my_port;

#endif
