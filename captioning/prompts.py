"""What the models are asked."""

DRIVING_PROMPT = (
    "This is a clip from the front camera of a car. Describe the driving scene in three or four plain "
    "sentences. Cover the road type and layout, the surroundings, the weather, the light and time of day, "
    "the traffic, any pedestrians or cyclists, and what the car does. State only what can be seen, "
    "and do not mention the camera or the clip."
)

# Small models echo a long list of topics back, and cannot tell from one frame what the car does.
SHORT_PROMPT = (
    "Write a caption for this driving scene that mentions the road, surroundings, weather, light, "
    "traffic and people."
)
