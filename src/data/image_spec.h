/* What fitting learns about an image feature. */
#ifndef ET_DATA_IMAGE_SPEC_H
#define ET_DATA_IMAGE_SPEC_H

typedef struct {
    int height, width, channels; /* as the model sees it; a mask has one channel, of class ids */
} et_image_spec;

#endif
