"""Turn a run's outputs into what people can read, see or hear: classes, detections, pictures and sounds."""
