// Hashes each chosen file, then sends it by tus. The server knows an upload by its SHA-256, so choosing the same file
// after a reload, or in another browser, goes on from where it stopped.

import { call, fieldsOf, onSubmit, reasonIn, refresh } from "./page.js";

const PIECE_BYTES = 8 << 20; // of a file in memory, and in one request
const RETRY_DELAYS = [0, 500, 1000, 2000, ...Array(720).fill(5000)]; // an hour without any progress

const form = document.getElementById("upload");
const picker = form.querySelector("[type=file]");
const chosen = document.getElementById("chosen");
const sending = document.getElementById("sending");
const invitation = chosen.textContent;

function show(text, share) {
  sending.querySelector("p").textContent = `${text} ${Math.floor(100 * share)}%`;
  sending.querySelector("progress").value = share;
}

function showChosen() {
  chosen.textContent = [...picker.files].map((file) => file.name).join(", ") || invitation;
}

async function sha256(file) {
  const hasher = await hashwasm.createSHA256();
  for (let start = 0; start < file.size; start += PIECE_BYTES) {
    show(`Reading ${file.name}:`, start / file.size);
    hasher.update(new Uint8Array(await file.slice(start, start + PIECE_BYTES).arrayBuffer()));
  }
  return hasher.digest();
}

async function begin(file, options) {
  const base64 = (text) => btoa(String.fromCharCode(...new TextEncoder().encode(text)));
  const metadata = { filename: file.name, sha256: await sha256(file), options: JSON.stringify(options) };
  const response = await call("POST", "/api/uploads", {
    "Tus-Resumable": "1.0.0",
    "Upload-Length": file.size,
    "Upload-Metadata": Object.entries(metadata).map(([key, value]) => `${key} ${base64(value)}`).join(","),
  });
  return response.headers.get("Location");
}

function send(file, uploadUrl) {
  let share = 0;
  return new Promise((resolve, reject) => {
    new tus.Upload(file, {
      uploadUrl,
      chunkSize: PIECE_BYTES,
      retryDelays: RETRY_DELAYS,
      storeFingerprintForResuming: false,
      // Unlike the default, this also waits while the browser is offline.
      onShouldRetry(error) {
        show("The connection is lost. Waiting to go on from", share);
        return [0, 408, 409, 500, 502, 503, 504].includes(error.originalResponse?.getStatus() ?? 0);
      },
      onProgress: (sent) => show(`Sending ${file.name}:`, (share = sent / (file.size || 1))),
      onSuccess: resolve,
      onError(error) {
        const body = error.originalResponse?.getBody();
        reject(new Error(body ? reasonIn(body) : "the upload was cut off; choose the file again to go on"));
      },
    }).start();
  });
}

onSubmit("#upload", async () => {
  const options = fieldsOf(form);
  sending.hidden = false;
  try {
    for (const file of [...picker.files]) {
      if (file.size > Number(form.dataset.most)) throw new Error(`${file.name} is larger than an upload may be`);
      await send(file, await begin(file, options));
      refresh();
    }
    picker.value = "";
    showChosen();
  } finally {
    sending.hidden = true;
  }
});

picker.addEventListener("change", showChosen);
// A file dropped beside the target would otherwise replace the page.
document.addEventListener("dragover", (event) => event.preventDefault());
document.addEventListener("drop", (event) => {
  event.preventDefault();
  if (event.dataTransfer.files.length) picker.files = event.dataTransfer.files;
  showChosen();
});
