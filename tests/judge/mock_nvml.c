/* A libnvidia-ml.so.1 for tests, set up by two environment variables.
 *
 * NVML_INIT   the error code that nvmlInit returns; 0 by default
 * NVML_CARDS  a letter for each GPU:  g  an ordinary one      x  one that may not be opened
 *                                     m  two MIG instances    e  MIG mode with no instance
 *                                     w  one with no minor number, as under WSL
 *
 * Minor numbers run down from 7, so that they differ from the indices.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { SUCCESS, UNINITIALIZED, INVALID_ARGUMENT, NOT_SUPPORTED, NO_PERMISSION, NOT_FOUND = 6 };
typedef struct { int card, instance; } Device; /* instance 0 is the whole card */

static Device devices[8][8];
static int users;

static const char *setting(const char *name) { return getenv(name) ? getenv(name) : ""; }
static char kind(int card) { return setting("NVML_CARDS")[card]; }
static int give(unsigned *out, unsigned value) { *out = value; return users ? SUCCESS : UNINITIALIZED; }

static int handle(int card, int instance, Device **out) {
    *out = &devices[card][instance];
    **out = (Device){card, instance};
    return SUCCESS;
}

int nvmlInitWithFlags(unsigned flags) {
    int code = atoi(setting("NVML_INIT"));
    users += code == SUCCESS;
    return code;
}

int nvmlShutdown(void) { return users-- > 0 ? SUCCESS : UNINITIALIZED; }
int nvmlDeviceGetCount_v2(unsigned *count) { return give(count, strlen(setting("NVML_CARDS"))); }

int nvmlDeviceGetHandleByIndex_v2(unsigned card, Device **out) {
    return kind(card) == 'x' ? NO_PERMISSION : handle(card, 0, out);
}

int nvmlDeviceGetMinorNumber(Device *device, unsigned *minor) {
    if (device->instance) return INVALID_ARGUMENT;
    return kind(device->card) == 'w' ? NOT_SUPPORTED : give(minor, 7 - device->card);
}

int nvmlDeviceGetName(Device *device, char *name, unsigned size) {
    snprintf(name, size, "NVIDIA H100 80GB HBM3%s", device->instance ? " MIG 1g.10gb" : "");
    return SUCCESS;
}

int nvmlDeviceGetUUID(Device *device, char *uuid, unsigned size) {
    if (device->instance) snprintf(uuid, size, "MIG-%d%d-bb", device->card, device->instance);
    else snprintf(uuid, size, "GPU-%d-aa", device->card);
    return SUCCESS;
}

int nvmlDeviceGetMigMode(Device *device, unsigned *current, unsigned *pending) {
    if (kind(device->card) == 'w') return NOT_SUPPORTED;
    *pending = 1;
    return give(current, kind(device->card) != 'g');
}

int nvmlDeviceGetMaxMigDeviceCount(Device *device, unsigned *count) { return give(count, 7); }

int nvmlDeviceGetMigDeviceHandleByIndex(Device *device, unsigned index, Device **out) {
    if (kind(device->card) != 'm' || (index != 0 && index != 2)) return NOT_FOUND;
    return handle(device->card, index + 1, out);
}

int nvmlDeviceGetGpuInstanceId(Device *device, unsigned *id) { return give(id, device->instance); }
int nvmlDeviceGetComputeInstanceId(Device *device, unsigned *id) { return give(id, 0); }
