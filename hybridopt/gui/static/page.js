Shiny.addCustomMessageHandler("download", ({ fileName, text }) => {
  const url = URL.createObjectURL(new Blob([text], { type: "text/csv" }));
  Object.assign(document.createElement("a"), { href: url, download: fileName }).click();
  setTimeout(() => URL.revokeObjectURL(url), 60_000);
});

// The field shows the new file's name during the upload, so the server must discard the previous file.
document.addEventListener(
  "change",
  ({ target }) => {
    if (target.id === "upload" && target.files.length > 0) {
      Shiny.setInputValue("upload_started", true, { priority: "event" });
    }
  },
  { capture: true },
);

// Shiny triggers this event through jQuery only.
$(document).on("shiny:disconnected", () => {
  document.getElementById("disconnected").hidden = false;
});
