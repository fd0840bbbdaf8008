"""Video to `detections.csv` with PyAV and PyTorch's SegFormer-B0: the peer of the video benchmark.

python -m benchmarks.video_peer dive.mp4 detections.csv 512 288
"""

import csv
import sys

import av
import cv2
import numpy as np
import torch
import transformers


@torch.inference_mode()
def main(source: str, table: str, width: str, height: str) -> None:
    device = "cuda" if torch.cuda.is_available() else "cpu"
    bfloat16 = device == "cuda" or torch.ops.mkldnn._is_mkldnn_bf16_supported()
    model = transformers.SegformerForSemanticSegmentation(
        transformers.SegformerConfig(id2label={0: "fish"})
    )
    model = model.eval().to(
        device, torch.bfloat16 if bfloat16 else torch.float32, memory_format=torch.channels_last
    )  # type: ignore[call-overload]
    with av.open(source) as video, open(table, "w", newline="") as file:
        video.streams.video[0].thread_type = "AUTO"
        for number, frame in enumerate(video.decode(video=0)):
            image = frame.to_ndarray(format="rgb24", width=int(width), height=int(height))
            pixels = torch.tensor(image, device=device)[None].permute(0, 3, 1, 2) / 64 - 2
            logits = model(pixel_values=pixels.to(model.dtype)).logits[0, 0].float().cpu().numpy()
            boxes = cv2.connectedComponentsWithStats((logits > 0).view(np.uint8))[2][1:, :4]
            csv.writer(file).writerows([number, *box] for box in boxes[:100])


if __name__ == "__main__":
    main(*sys.argv[1:])
