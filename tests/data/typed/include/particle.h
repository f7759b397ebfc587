#pragma once

struct Tagged { char tag; };
struct Particle : Tagged {
    double mass;
    float3 velocity;
    bool alive;
    float* trail;
};
struct __attribute__((packed)) Header { char kind; int length; };
enum class Rounding : short { Down, Up };
